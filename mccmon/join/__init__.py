"""Events → pairs made and pairs taken back."""
