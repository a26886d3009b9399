"""`doctor` finds what would keep a worker from running, without starting one."""
