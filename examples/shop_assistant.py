"""Log a made-up shop assistant's answers to Kafka, for docs/tutorial.md.

Release 42 answers the questions about refunds wrongly. Every other release answers correctly.
"""

import argparse
import asyncio
import json
import uuid

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

BAD_RELEASE = "42"
# Each entry is a question, the passage that the assistant retrieved, and the right answer.
FAQ = [
    ("How long does delivery take?", "Delivery takes 3 working days.", "It takes 3 working days."),
    ("Do you ship to Norway?", "Shipping to Norway costs 14 euros.", "Yes, for 14 euros."),
    ("When will my refund arrive?", "Refunds are paid within 5 days.", "It arrives within 5 days."),
    ("How long is the warranty?", "The warranty lasts 2 years.", "It lasts 2 years."),
    ("When does the shop open?", "The shop opens at 9 every day.", "We open at 9 every day."),
    ("How heavy is the blue tent?", "The blue tent weighs 2 kg.", "It weighs 2 kg."),
    ("What does gift wrap cost?", "Gift wrap costs 3 euros.", "It costs 3 euros."),
    ("Is there a fee for a refund?", "Refunds are free of charge.", "No, there is no fee."),
    ("Can I pay by invoice?", "Orders can be paid by invoice.", "Yes, you can pay by invoice."),
    ("Is the stove in stock?", "There are 12 stoves in stock.", "Yes, we have 12 in stock."),
]
WRONG_ANSWER = "Refunds take 90 days, and we keep a fee of 20 euros."


def log_of(number: int, release: str) -> dict:
    question, passage, answer = FAQ[number % len(FAQ)]
    is_broken = release == BAD_RELEASE and "refund" in question
    return {
        "app": "shop",
        "user_id": f"u-{uuid.uuid4().hex[:6]}",
        "input": question,
        "context": [passage],
        "output": WRONG_ANSWER if is_broken else answer,
        "tags": {"release": release},
    }


async def send(broker: str, topic: str, release: str, count: int) -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=broker)
    await admin.start()
    try:
        if topic not in await admin.list_topics():
            await admin.create_topics([NewTopic(topic, num_partitions=1, replication_factor=1)])
    finally:
        await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=broker) as producer:
        for number in range(count):
            await producer.send_and_wait(topic, json.dumps(log_of(number, release)).encode())
    print(f"Sent {count} answers of release {release} to {topic}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", help="A Kafka broker, as host:port.")
    parser.add_argument("topic", help="The topic to write to. It is created if it is missing.")
    parser.add_argument("--release", required=True, help="The release that gives the answers.")
    parser.add_argument("--count", type=int, default=300, help="How many answers to send.")
    asyncio.run(send(**vars(parser.parse_args())))
