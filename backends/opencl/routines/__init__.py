"""Operations on whole values of any size: each cuts its work into launches that fit."""
