"""Simulated users: who they are, what they see, and how a model or a function plays them."""

from niceeval.users.options import User, UserFunction
from niceeval.users.view import UserView

__all__ = ["User", "UserFunction", "UserView"]
