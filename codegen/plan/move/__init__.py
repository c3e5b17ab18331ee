"""Cores that only move data: shuffles, concatenations, slices, paddings and changes of layout."""
