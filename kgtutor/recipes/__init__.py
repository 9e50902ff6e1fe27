"""Experiments that anyone can repeat with one command, and the records of running them."""

from kgtutor.recipes.published import beside_published
from kgtutor.recipes.recipe import Recipe, load_recipe, recipe_names
from kgtutor.recipes.record import Record, catalogue, load_record
from kgtutor.recipes.running import against_record, reproduce

__all__ = [
    "Recipe",
    "Record",
    "against_record",
    "beside_published",
    "catalogue",
    "load_recipe",
    "load_record",
    "recipe_names",
    "reproduce",
]
