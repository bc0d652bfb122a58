/** A replica's round: it sends the outbox, and then reads all its feeds in one request. */

import { ConnectionLost, Overtaken, Rejection } from "../errors.js";
import { isSame } from "../json.js";
import { isExpiry, isLasting, isUnauthenticated } from "../retry.js";
import { callerOf } from "../users.js";
import { Sender, isUnknownField } from "../writing/sending.js";
import { isForgotten, isUnsent } from "../writing/write.js";
import { WAIT_SECONDS, readFeeds } from "./reply.js";
import { Round } from "./round.js";

/** @import { Keeper } from "../keeper.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import { Outbox } from "../writing/outbox.js" */
/** @import { StoredWrite } from "../writing/write.js" */
/** @import { Outcome } from "./reader.js" */
/** @import { Reply } from "./reply.js" */
/** @import { Plan, Rules } from "./round.js" */

export class Exchange {
  #keeper;
  #sender;
  /**
   * @type {Map<string, Rejection>} The feeds that requests go without, since one refusal spoils a reply's
   *   instant.
   */
  #leftOut = new Map();
  #leftOutSince = { time: 0, turn: 0 };

  /** @param {Keeper} keeper */
  constructor(keeper) {
    this.#keeper = keeper;
    this.#sender = new Sender(keeper);
  }

  /**
   * @param {Plan} plan
   * @returns {Promise<Outcome>}
   */
  async run(plan) {
    const { queue, sources, turn } = this.#keeper;
    const since = this.#leftOutSince;
    if (plan.isAskedFor || since.turn !== turn || Date.now() > since.time + WAIT_SECONDS * 1000)
      this.#leftOut.clear();
    try {
      const held = await this.#sender.sendAll(plan.signal);
      const outcome = await this.#read({ ...plan, wait: plan.wait && !queue.isSending }, Boolean(held)).catch(
        async (error) => {
          // Whatever is wrong with a feed does not hold up the outbox.
          if (error instanceof Rejection && !isExpiry(error) && !held)
            await this.#sender.sendAll(plan.signal);
          throw error;
        },
      );
      // The write that was held may have been dismissed, or be another user's by now.
      if (queue.isSending) return { ...outcome, isSending: true, held };
      const refusals = [...this.#leftOut.values()];
      const signedOut = outcome.consistent ? refusals.find(isUnauthenticated) : undefined;
      if (signedOut || refusals.length === sources.length) this.#leftOut.clear();
      if (refusals.length === sources.length) throw signedOut ?? refusals[0];
      return { ...outcome, held: signedOut };
    } catch (error) {
      if (error instanceof ConnectionLost) this.#sender.answeredIn = undefined;
      throw error;
    }
  }

  /**
   * @param {Plan} plan
   * @param {boolean} isHeld The outbox cannot be sent just now.
   * @param {boolean} [renew]
   * @returns {Promise<Outcome>}
   */
  async #read(plan, isHeld, renew = false) {
    const keeper = this.#keeper;
    const { transport, turn } = keeper;
    const round = new Round(
      keeper,
      keeper.sources.filter(({ feed }) => !this.#leftOut.has(feed)),
      plan,
    );
    const paths = Object.fromEntries([...round.requests].map(([feed, { url }]) => [feed, url]));
    const inquiry = new Inquiry(keeper, isHeld);
    /** @type {Rules} */
    const rules = {
      holdsBack: ({ syncedAt }) => syncedAt !== null || Boolean(inquiry.unanswered),
      // A user's credential will be renewed, and all their tables then move together. Nobody has none to renew.
      goesOnWithout: (error) => isLasting(error) || (isUnauthenticated(error) && !keeper.user),
      also: (outbox, draft, reply) => inquiry.conclude(outbox, draft, reply),
    };
    const { reply, isShown, isEmpty } = await round.read(async (reading) => {
      try {
        const reply = await readFeeds(transport, paths, inquiry.keys, { ...reading, renew });
        // The new `top` or `offset` may be all that was refused, and the list then goes on as it was.
        const unmoved = [...plan.ranges.keys()].map((feed) => reply.failures.get(feed));
        for (const error of unmoved) if (error && isLasting(error)) throw error;
        return reply;
      } catch (error) {
        if (!inquiry.keys.length || !isUnknownField(error)) throw error;
        await keeper.change((_, draft) => void (draft.state = { ...draft.state, checks: false }));
        throw new Overtaken();
      }
    }, rules);
    this.#sender.answeredIn = turn;

    const failures = [...reply.failures];
    // A feed's own 401 comes inside a 200, where the transport does not see it.
    if (transport.credential && !renew && failures.some(([, error]) => isUnauthenticated(error))) {
      return this.#read({ ...plan, wait: false }, isHeld, true);
    }
    for (const [feed, error] of failures.filter(([, error]) => rules.goesOnWithout(error))) {
      this.#leftOut.set(feed, error);
      this.#leftOutSince = { time: Date.now(), turn };
    }
    const passing = failures.filter(([feed]) => !this.#leftOut.has(feed)).map(([, error]) => error);
    if (passing.length) throw passing.find((error) => !isExpiry(error)) ?? passing[0];
    return { consistent: isShown, isCaughtUp: reply.consistent, isEmpty };
  }
}

/**
 * What one read asks the service about the outbox, and what follows from the answer.
 *
 * A consistent reply holds the writes that were acknowledged before it was asked for (G2), unless a restore
 * has taken them away. So the service is asked whether it still has them.
 */
class Inquiry {
  #keeper;
  #isHeld;
  #sent;
  #applied;
  #asked;

  /**
   * @param {Keeper} keeper
   * @param {boolean} isHeld
   */
  constructor(keeper, isHeld) {
    const { queue, copy } = (this.#keeper = keeper);
    const first = queue.open.find(isUnsent);
    const isAfter410 = Object.values(copy.state.bookmarks).some(({ isReplacing }) => isReplacing);
    const settled = isAfter410 ? [...queue.done.values()].filter(({ state }) => state === "settled") : [];
    this.#isHeld = isHeld;
    this.#sent = sentOf(queue.open);
    this.#applied = queue.open.filter(({ state }) => state === "applied");
    this.#asked = [...settled, ...this.#applied]
      .filter((write) => copy.state.checks && !isForgotten(copy.state, write))
      .sort((a, b) => a.place - b.place);
    this.hadUnsent = Boolean(first);
    this.unanswered = first?.state === "queued" ? undefined : first;
    const unanswered = this.unanswered && copy.state.checks ? [this.unanswered] : [];
    this.keys = [...this.#asked, ...unanswered].map(({ key }) => key);
  }

  /** @type {(outbox: Outbox, draft: Draft, reply: Reply) => boolean} */
  conclude(outbox, draft, { consistent, caller, keys, idempotencyDays, writes, goesOn }) {
    // The reply may hold entities that another tab has sent since, whose overlays have to stay.
    if (!isSame(sentOf(this.#keeper.queue.open), this.#sent)) throw new Overtaken();
    if (goesOn) return false;
    // Each caller has keys of their own, and a credential that has run out is nobody's.
    const kept = writes && (caller ?? null) === callerOf(draft.state) ? new Set(writes) : undefined;
    const lost = this.#asked.filter(({ key }) => kept && !kept.has(key));
    const lostApplied = lost.filter(({ state }) => state === "applied");
    // The rows of a write that got no answer would show twice: in the reply, and as its overlay.
    const isInDoubt = this.unanswered && draft.state.checks && (kept?.has(this.unanswered.key) ?? true);
    // A write that is about to be sent may not fit the new state, as a line whose order has been
    // deleted. So that state is shown a moment later, together with the write's outcome.
    const isShown = consistent && !(this.hadUnsent && !this.#isHeld) && !isInDoubt && !lostApplied.length;

    const unique = { ...draft.state.unique };
    // A server of 0.2 names only the primary key.
    for (const [feed, said] of keys ?? []) unique[feed] = said.unique ?? unique[feed] ?? [said.key];
    if (!isSame(unique, draft.state.unique)) outbox.overlays.lift();
    draft.state = { ...draft.state, unique, idempotencyDays, checks: Boolean(writes) };
    outbox.lose(lostApplied.map(({ key }) => key));
    for (const { place, state } of [...lost, ...(isShown ? this.#applied : [])]) {
      const write = outbox.at(place);
      // Like any other commit that a restore undid, a settled write stays undone.
      if (write?.state === "settled" && state === "settled") outbox.letGo(write);
      if (write?.state !== "applied" || !isShown) continue;
      outbox.overlays.lift();
      outbox.apply(write, "shown");
    }
    if (isShown || lost.length) outbox.sweep();
    return isShown;
  }
}

/** @param {StoredWrite[]} writes */
function sentOf(writes) {
  return writes.filter(({ state }) => state !== "queued").map(({ place, state }) => `${place} ${state}`);
}
