"""Power saving: which hosts to wake or switch off, and the moves that go with that."""
