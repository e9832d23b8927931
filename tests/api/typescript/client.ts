import createClient from "openapi-fetch";
import type { components, paths } from "./graphrec.js";

type Schemas = components["schemas"];

const client = createClient<paths>({ baseUrl: "http://127.0.0.1:8000", headers: { Authorization: "Bearer KEY" } });

export async function buyAndListProps(player: string, game: string, prop: string): Promise<string[]> {
  const type: Schemas["EventType"] = "purchase";
  await client.POST("/v1/events", { body: [{ player, type, game, prop, amount: 4.99, own_attribute: 1 }] });
  await client.POST("/v1/recommendations/props", { body: { game, events: [{ type: "boss_killed" }] } });
  const { data, error } = await client.GET("/v1/recommendations/props", { params: { query: { player, game } } });
  if (error) throw new Error(error.detail);
  return data.items.map((offer) => `${offer.name}: ${offer.reason_codes[0].code}`);
}

// @ts-expect-error An event needs a player.
export const anonymousEvent: Schemas["Event"] = { type: "purchase" };
// @ts-expect-error A quantity is a number.
export const mistypedEvent: Schemas["Event"] = { player: "p", type: "purchase", quantity: "two" };
// @ts-expect-error This is no kind of prop.
export const mistypedProp: Schemas["Prop"] = { id: "hat", game: "g", kind: "eternal" };
// @ts-expect-error A list of props needs a game.
export const incompleteQuery: paths["/v1/recommendations/props"]["get"]["parameters"]["query"] = { player: "p" };
