"""What the routes of every feature share: bodies, errors, paging, ETags, templates and static files."""
