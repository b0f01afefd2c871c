"""Keeps a check from reaching a server that runs other code of the project than its own."""
