// What a client of Pi Durable needs, from the peers' own dependencies.

export { apply } from "@earendil-works/chord/delta";
