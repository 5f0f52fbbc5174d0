"""The programs that produce the measurements in the documentation."""
