// A list of groups or of images, and its markings.
// It is a snapshot: what arrives or is marked later changes no card's place, and no card's images.

import { PAGE_SIZE, toast } from "./parts.js";
import { ask, query } from "./server.js";

const MOST = 2000;

export class Marking {
  items = [];
  matching = 0;
  hasMarked = false;
  #most = PAGE_SIZE;

  constructor(filters) {
    this.filters = filters;
    this.isOfGroups = (filters.group ?? filters.set ?? filters.id) == null;
  }

  get hasMore() {
    return this.items.length < this.matching && this.#most < MOST;
  }

  async start(status) {
    this.snapshot = { up_to: (this.filters.set ?? this.filters.id) ? null : status.newest_alert, as_of: status.version };
    this.unmarkedAt = status.version;
    await this.#load();
  }

  async extend() {
    this.#most += PAGE_SIZE;
    await this.#load(true);
  }

  /** Shows what others have marked, and leaves that out of "the other" images. */
  async catchUp(version) {
    this.unmarkedAt = version;
    await this.#load(true, true);
  }

  /** What a button marks. "The other" images stay the same ones once marked, so that the marking can be corrected. */
  all = (group) => ({ images: this.#within(group), size: group.size, version: this.version });
  rest = (group) => ({ images: { ...this.#within(group), unmarked_at: group.unmarkedAt }, size: group.rest, version: this.version });
  hasExceptions = (group) => group.rest > 0 && group.rest < group.size;
  scopeOf(item) {
    if (this.isOfGroups) return this.hasExceptions(item) ? this.rest(item) : this.all(item);
    return { images: { number: item.number }, size: 1, version: this.version };
  }

  async mark(scope, label) {
    const slow = setTimeout(() => toast("Saving…", { stays: true }), 400);
    try {
      const { message, changed, versions } = await ask("labels", { ...scope, version: Math.max(scope.version, this.#seen(scope)), label });
      toast(message);
      await this.#afterOwnChange(versions, scope.images.unmarked_at == null && !this.isOfGroups);
      return changed;
    } catch (error) {
      await ask("status").then(({ version }) => version > this.version && this.catchUp(version), () => {});
      throw new Error(`Not saved. ${error.message}`);
    } finally {
      clearTimeout(slow);
    }
  }

  async undo() {
    const { message, versions } = await ask("undo", {});
    toast(message);
    await this.#afterOwnChange(versions, !(this.isOfGroups && this.hasMarked));
  }

  #ownSince = [0, 0]; // the versions between which only this list has marked

  /** A click may wait behind this tab's earlier ones. Their changes need not have been seen, but anyone else's must. */
  #seen = ({ version }) => (version >= this.#ownSince[0] ? this.#ownSince[1] : 0);

  async #afterOwnChange([before, after], makesExceptions) {
    const wasAlone = before === this.version;
    this.#ownSince = wasAlone ? [this.#ownSince[1] === before ? this.#ownSince[0] : before, after] : [0, 0];
    this.hasMarked = true;
    this.unmarkedAt = after;
    await this.#load(true, makesExceptions || !wasAlone);
    if (this.version > after) await this.catchUp(this.version);
  }

  #within = ({ group }) => ({ ...this.filters, ...this.snapshot, ...(this.isOfGroups && { group }) });

  async #load(keepsPlaces = false, makesExceptions = false) {
    const asked = { ...this.filters, ...this.snapshot, unmarked_at: this.unmarkedAt, most: this.#most };
    const { items, ...rest } = await ask(`${this.isOfGroups ? "groups" : "images"}${query(asked)}`);
    const keyOf = (item) => (this.isOfGroups ? item.group : item.number);
    const known = new Map(keepsPlaces ? this.items.map((item) => [keyOf(item), item]) : []);
    const withOthers = (fresh, old) => {
      const keepsThem = old && !(makesExceptions && (old.fine !== fresh.fine || old.real !== fresh.real));
      return { ...fresh, ...(keepsThem ? { rest: old.rest, unmarkedAt: old.unmarkedAt } : { unmarkedAt: asked.unmarked_at }) };
    };
    // They keep their places: a picture that comes late would otherwise move its image forward.
    for (const item of items) known.set(keyOf(item), withOthers(item, known.get(keyOf(item))));
    Object.assign(this, rest, { items: [...known.values()], group: rest.group && withOthers(rest.group, keepsPlaces && this.group) });
  }
}
