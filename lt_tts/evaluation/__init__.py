"""Scoring trained models on recordings that are new to them."""
