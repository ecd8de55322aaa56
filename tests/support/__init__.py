"""What tests share: random functions, an interpreter and brute force."""
