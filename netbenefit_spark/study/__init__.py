"""What is asked: frozen, validated values."""
