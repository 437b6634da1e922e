"""An API's replies, saved and played back."""
