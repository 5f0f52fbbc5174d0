"""The programs that the driver times. A peer's program runs in that peer's environment.

A trailing underscore keeps a module's name from shadowing the package that it measures.
"""
