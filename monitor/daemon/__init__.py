"""The scorer process: it receives measurements from every camera's reader, scores them and raises alerts.

`factory.create_daemon` assembles the components, and `daemon.Daemon` runs their main loop. The main loop owns all
camera state. Other threads access that state only through `commands.CameraCommands`.
"""
