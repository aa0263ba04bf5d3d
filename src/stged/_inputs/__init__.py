"""The user's objects as checked, aligned arrays. All leniency and all refusals live here."""
