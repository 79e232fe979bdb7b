"""Tables: the one reader, from files as people save them to a model's inputs."""
