"""Running a region: the user's statements, with no effect on anything outside until they have all succeeded."""
