"""`doctor`: what would keep a worker from running, found without starting one."""
