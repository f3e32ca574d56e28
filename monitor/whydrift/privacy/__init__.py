"""The one policy on what may be shown, and its effect on events."""
