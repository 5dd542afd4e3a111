"""Write changes to fifteen masters to Kafka, as the systems of record would.

Usage: produce.py BROKERS SEED CHANGES [STORES]

Each topic gets so many changes: JSON with the key's fields as the key, and a tombstone for a
delete.  One price in twenty is negative.  It needs the package confluent-kafka.
"""

import json
import random
import sys

from confluent_kafka import Producer

NAMED = ["products", "categories", "brands", "suppliers", "allergens", "units", "labels"]
SHARED = [*NAMED, "taxes", "currencies", "holidays"]
PER_STORE = ["prices", "stock", "assortment", "promotions"]
PRODUCTS = 20

Fields = dict[str, object]


def make_values(master: str, dice: random.Random) -> Fields:
    day = f"2026-03-{dice.randint(1, 28):02}"
    choices: dict[str, Fields] = {
        "taxes": {"rate": dice.randint(0, 2100) / 100},
        "currencies": {"rate": dice.randint(1, 900) / 100},
        "holidays": {"day": day},
        "prices": {"price": dice.randint(-50, 950) / 100},
        "stock": {"quantity": dice.randint(0, 500)},
        "assortment": {"shelf": f"pasillo {dice.randint(1, 12)}"},
        "promotions": {"ends_at": f"{day}T21:30:00+01:00"},
    }
    return choices.get(master, {"name": f"{master} nº {dice.randint(1, 999)}"})


def send(producer: Producer, topic: str, key: Fields, values: Fields | None) -> None:
    value = None if values is None else json.dumps(key | values)
    producer.produce(topic, key=json.dumps(key), value=value)


def main(brokers: str, seed: int, changes: int, stores: int = 3) -> int:
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    dice = random.Random(seed)

    for store in range(1, stores + 1):
        send(producer, "stores", {"id": store}, {"name": f"tienda {store}"})
    for master in SHARED + PER_STORE:
        for _ in range(changes):
            number = dice.randint(1, PRODUCTS)
            key: Fields = {"id": number}
            if master in PER_STORE:
                key = {"store_id": dice.randint(1, stores), "product_id": number}
            send(producer, master, key, None if dice.random() < 0.15 else make_values(master, dice))
    return int(producer.flush(60) > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
