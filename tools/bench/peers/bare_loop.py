"""The limit for a ZeroMQ service: receive, decode, infer, publish. No checks, preprocessing or state."""

from nctr.tools.bench.peers.job import Job, Link

if __name__ == "__main__":
    job, link = Job(), Link()
    while True:
        rows = job.decode(link.receive())
        link.publish(rows._replace(values=job.model({"x": rows.values})))
