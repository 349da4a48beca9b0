"""Profiles, traces and generated code on the source lines they belong to."""
