"""Running a user's program while its packages trace, tune or sanitize their launches."""
