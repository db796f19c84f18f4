"""The old home of `make_private`."""

from symrepl._base.files import make_private as make_private
