"""The ZeroMQ transport between readers (`client`) and the scorer (`server`).

A client sends a hello on each new connection. The server refuses it, or accepts it with an acknowledgement. The client
then buffers each message until it is acknowledged, so a broken connection neither loses nor repeats a message. Neither
side blocks on the other, and every queue is bounded.
"""
