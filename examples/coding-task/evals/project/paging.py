def page_count(items: int, per_page: int) -> int:
    """How many pages it takes to show all the items."""
    return items // per_page
