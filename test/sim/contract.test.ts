import { test } from "bun:test";
import { keepsBlobsContract } from "../contract/blobs.ts";
import { MACHINE_CONTRACT } from "../contract/machine.ts";
import { SimMachine } from "./machine.ts";
import { SimObject } from "./objects.ts";
import { World } from "./world.ts";

test("the simulated bucket", () => new World(1).run((world) => keepsBlobsContract(world.bucket.open())));

test.each(Object.keys(MACHINE_CONTRACT))("the simulated machine: %s", (name) =>
  new World(1).run((world) => {
    const machine = new SimMachine(world, "machine");
    const object = new SimObject(world, "machine", (platform, instance) => ({
      ...platform,
      machine: machine.open(instance),
    }));
    return object.enter(MACHINE_CONTRACT[name]);
  }),
);
