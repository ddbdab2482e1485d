"""Running a schedule's steps."""
