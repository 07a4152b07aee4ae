"""Trained policies: acting, evaluation, playing and export. Private."""
