"""Keeping one slow service, or one busy tenant, from holding up the rest."""
