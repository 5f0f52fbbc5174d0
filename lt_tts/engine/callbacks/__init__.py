"""Callbacks for any engine module."""
