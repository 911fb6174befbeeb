"""What runs inside an Actions job. It needs only Python 3.9 and its standard library, so a job installs nothing."""
