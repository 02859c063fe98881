"""The API's routes.

FastAPI derives path, query and body parameter names from the handlers' parameter names, so those are a public
interface. A camera, zone or label name can contain any character, so it is never part of a path. Handlers that wait
for the main loop or the database are synchronous functions, which FastAPI runs in its thread pool.
"""
