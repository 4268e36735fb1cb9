"""Who is calling, and the keys, tokens and logins that say so."""
