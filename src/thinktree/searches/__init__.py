"""The methods. Each file ends with `METHODS`, its searches by name, which is all that it takes to add one."""
