"""The commands that only ask, which the command line and the Python API share. Private.

Each is the function of that name in the module of that name. Its parameters are its long options,
and it returns its JSON or its text.
"""
