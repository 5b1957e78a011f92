"""The parts of freezing that need a network or a jail. `freezing.freeze` is the place to start reading."""
