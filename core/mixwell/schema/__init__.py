"""What a job asks for and gives back. These modules import pydantic and nothing numerical."""
