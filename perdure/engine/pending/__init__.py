"""A conversation that goes on while one of its turns waits for a person.

The waiting turn is set aside, and later turns run. Once its wait is over it goes on between two of them. So one turn
runs at a time, as always, but a turn's messages need not be in one piece.
"""
