from bookings import cancel_booking, list_bookings
from flights import find_flights, hold_seat, release_holds

__all__ = ["cancel_booking", "find_flights", "hold_seat", "list_bookings", "release_holds"]
