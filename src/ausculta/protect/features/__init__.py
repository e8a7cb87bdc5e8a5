"""Feature protections. Fitting one returns a `Protector`, which computes the released vectors."""
