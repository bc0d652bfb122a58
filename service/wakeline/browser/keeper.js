/**
 * Keeps a copy open for whoever is signed in (G17). Every change to the copy goes through here.
 *
 * The stored copy names its user, and this tab shows it only while that is the tab's own. The tab takes the
 * copy over when its user changes, or when the application asks for something. Otherwise it stands by, so
 * that two tabs with two users do not take turns for ever, and a sign-out is not undone by the next read.
 */

import { Overtaken, Rejection } from "./errors.js";
import { ONLY, adoptSources, emptyFeed, setBookmark } from "./reading/bookmark.js";
import {
  NOBODY,
  callerOf,
  eraseParked,
  eraseUser,
  hasHadUser,
  identify,
  nameUsersBy,
  namedIn,
  standInsFor,
  switchFeeds,
} from "./users.js";
import { Outbox } from "./writing/outbox.js";
import { Queue } from "./writing/queue.js";

/** @import { Source } from "./reading/source.js" */
/** @import { Draft, State, Store, Touched } from "./stores/copy.js" */
/** @import { Credential, Transport } from "./transport.js" */
/** @import { Identity } from "./users.js" */

export class Keeper {
  /** @type {string | null | undefined} Undefined until it is known. */
  user;
  isLoaded = false;
  /** Rises whenever the device's user changes. A request belongs to the turn in which it began. */
  turn = 0;
  /** @type {Identity} */
  #identity = {};
  /** @type {{credential: Credential, turn: number} | undefined} The one with which that turn began. */
  #unsent;
  #isSignedOut = false;
  /** Another user has signed in, and the copy is yet to be opened for them. */
  #isLeaving = false;
  /** Whether the application says who is signed in without a promise. */
  #answersAtOnce = true;
  /** The last user but nobody, until they sign out. */
  #lastNamed = NOBODY;
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  /** @type {Set<(touched: Touched) => void>} */
  #watchers = new Set();

  /**
   * @param {Transport} transport
   * @param {Store} copy
   * @param {Source[]} sources
   */
  constructor(transport, copy, sources) {
    this.transport = transport;
    this.copy = copy;
    this.sources = sources;
    this.queue = new Queue(copy);
    copy.watch((touched) => this.#tell(touched));
    if (!transport.credential && transport.user === undefined) this.user = NOBODY;
  }

  /** Whether the copy's rows and writes are those of this tab's user. */
  get isOurs() {
    return this.copy.state.user === this.user && !this.#isLeaving;
  }

  /** Whether nothing is to be requested until the user changes, or the application asks. */
  get standsBy() {
    return this.#isSignedOut || !this.isOurs;
  }

  /** Whether the copy has to be opened before it is read: for the first time, or since it was deleted. */
  get isClosed() {
    return !this.isLoaded || !Object.keys(this.copy.state.bookmarks).length;
  }

  /** @param {Source} source Returns its bookmark, if its entries may be shown. */
  bookmarkOf(source) {
    return this.isOurs ? source.bookmarkIn(this.copy.state) : undefined;
  }

  /**
   * @param {(touched: Touched) => void} watcher Called when the copy has changed, or whether it may be shown.
   */
  watch(watcher) {
    this.#watchers.add(watcher);
  }

  /** Else the tabs of two versions of an application would replace each other's feeds for ever. */
  requireOurFeeds() {
    const { state, isInMemory } = this.copy;
    const stored = Object.values(state.bookmarks).map(({ source }) => source);
    const hasOthers = isInMemory && stored.length > this.sources.length;
    if (!stored.length || (!hasOthers && this.sources.every((source) => source.bookmarkIn(state)))) return;
    throw new TypeError(
      `This copy is in use for ${stored.join(", ")}. Give each feed or replica a copy of its own.`,
    );
  }

  /**
   * @template T
   * @param {(outbox: Outbox, draft: Draft) => T} edit
   */
  change(edit) {
    return this.copy.change((draft) => {
      const outbox = new Outbox(draft, this.queue);
      const result = edit(outbox, draft);
      outbox.finish();
      return result;
    });
  }

  /**
   * Opens the copy for whoever is signed in at this moment, and edits it as theirs in the same step.
   *
   * @template [T=undefined]
   * @param {(outbox: Outbox, draft: Draft) => T} [edit] It may look at the feeds, which show that user's
   *   entries.
   * @returns {Promise<T>}
   */
  open(edit) {
    return this.#inOrder(this.#ask(), async (identity) => {
      if (edit && (!this.isLoaded || this.standsBy || this.#isNew(identity))) await this.#become(identity);
      return this.#become(identity, edit);
    });
  }

  /**
   * Is called before each look at the copy, which cannot wait. If the user has changed, nothing shows from
   * then on.
   *
   * @returns {Promise<unknown> | undefined} The opening for the new user.
   */
  glance() {
    if (!this.isLoaded || this.#isLeaving || !this.#answersAtOnce) return undefined;
    const identity = this.#ask();
    if (identity instanceof Promise) return this.#inOrder(identity, () => {});
    if (!this.#isNew(identity) || this.#isSameName(identity.name)) return undefined;
    this.#isLeaving = true;
    this.#tell(new Map());
    return this.#inOrder(identity, () => this.#become(identity));
  }

  /** Opens the copy only if the user has changed. */
  async notice() {
    await this.#inOrder(this.#ask(), (identity) => this.#isNew(identity) && this.#become(identity));
  }

  /**
   * Lets a request go out only with the credential of the user for whom it was made.
   *
   * @param {number} turn
   * @param {Credential} credential
   */
  async vet(turn, credential) {
    const [identity, unsent] = [await this.#ask(() => credential), this.#unsent];
    this.#unsent = undefined;
    // Where all claims count, a function that signs a new credential at each call would never get to send one.
    if (unsent?.turn === turn && namedIn(this.copy.state, identity.name)?.startsWith("{")) {
      credential = unsent.credential;
    } else if (this.#isNew(identity)) {
      await this.#inOrder(identity, async () => {
        await this.#become(identity);
        if (turn !== this.turn) this.#unsent = { credential, turn: this.turn };
      });
    }
    if (turn !== this.turn || this.standsBy) throw new Overtaken();
    return credential;
  }

  /**
   * Takes the service's word for who has asked, before anything of its reply is stored.
   *
   * @param {number} turn
   * @param {string | null | undefined} caller
   * @param {string} [claim] The one that it has taken the caller from.
   */
  async recognize(turn, caller, claim) {
    if (turn !== this.turn || this.standsBy) throw new Overtaken();
    const expected = callerOf(this.copy.state);
    if (!caller || caller === expected) return;
    const { name, credential } = this.#identity;
    if (name && expected) {
      const message = "The credential is not that of the user who is signed in.";
      throw new Rejection("UNAUTHENTICATED", message, { status: 401 });
    }
    await this.#switching((outbox, draft) => {
      if (turn !== this.turn || this.standsBy) throw new Overtaken();
      nameUsersBy(draft, claim, (earlier, user) => outbox.handOver(earlier, user));
      const known = Object.keys(draft.state.callers).find((user) => draft.state.callers[user] === caller);
      const user = namedIn(draft.state, name) ?? known ?? caller;
      if (this.user && user !== this.user) this.turn += 1;
      if (credential === null && !hasHadUser(draft.state)) outbox.handOver(NOBODY, user);
      const callers = { ...draft.state.callers, [user]: caller };
      // Release 0.2 knew a user only as a caller, and a credential's claims may have changed.
      for (const earlier of standInsFor(draft.state, caller).filter((each) => each !== user)) {
        outbox.handOver(earlier, user);
        eraseParked(draft, earlier);
        delete callers[earlier];
      }
      draft.state = { ...draft.state, callers, isImplicit: credential === null };
      this.#switch(outbox, draft, user);
    });
  }

  /** @param {boolean} discard */
  signOut(discard) {
    return this.#inOrder(this.#ask(), (identity) =>
      this.#switching((outbox, draft) => {
        // An application may well drop the credential first. It then means the user who has just left.
        const last = this.isLoaded ? this.#lastNamed || (this.user ?? null) : draft.state.user;
        this.#switch(outbox, draft, namedIn(draft.state, identity.name) ?? last);
        outbox.overlays.lift();
        const unsent = outbox.leave(discard);
        eraseUser(draft);
        [this.user, this.#lastNamed, this.#identity, this.#isSignedOut] = [null, NOBODY, identity, true];
        this.turn += 1;
        return unsent;
      }),
    );
  }

  /**
   * It asks before it first waits, so that the answer is about the moment of the call.
   *
   * @param {() => Credential | Promise<Credential>} [credential]
   */
  #ask(credential = () => this.transport.credential?.({ renew: false })) {
    return identify(this.transport.user, credential);
  }

  /** @param {Identity} identity */
  #isNew({ name, credential }) {
    const isHad = name !== undefined || credential !== undefined;
    return isHad && (!this.#isSameName(name) || credential !== this.#identity.credential);
  }

  /** @param {string | undefined} name */
  #isSameName(name) {
    return namedIn(this.copy.state, name) === namedIn(this.copy.state, this.#identity.name);
  }

  /**
   * @param {State} state
   * @param {Identity} identity
   */
  #userFor(state, { name, credential }) {
    const { user, isImplicit = !this.transport.credential } = state;
    if (name !== undefined) return namedIn(state, name);
    if (credential === null) return (isImplicit && user) || NOBODY;
    const last = this.isLoaded ? (this.user ?? null) : user;
    return credential && last === NOBODY ? null : last;
  }

  /**
   * @template T
   * @param {Identity} identity
   * @param {(outbox: Outbox, draft: Draft) => T} [edit]
   */
  #become(identity, edit) {
    return this.#switching((outbox, draft) => {
      const user = this.#userFor(draft.state, identity);
      if (user !== this.user) this.turn += 1;
      if (this.#isNew(identity)) this.#identity = identity;
      if (identity.name || identity.credential) draft.state = { ...draft.state, isImplicit: false };
      this.#isSignedOut = false;
      this.#switch(outbox, draft, user);
      return /** @type {T} */ (edit?.(outbox, draft));
    });
  }

  /**
   * @param {Outbox} outbox
   * @param {Draft} draft
   * @param {string | null} user
   */
  #switch(outbox, draft, user) {
    // Set before it is stored. If that fails, the last user's rows must not stay on show.
    this.user = user;
    this.#isLeaving = false;
    this.#lastNamed = user || this.#lastNamed;
    if (!this.isClosed && draft.state.user === user) return;
    outbox.overlays.lift();
    if (this.isClosed) this.#declareFeeds(draft);
    if (user) outbox.handOver(null, user);
    switchFeeds(draft, user);
    adoptSources(draft, this.sources);
  }

  /** @param {Draft} draft */
  #declareFeeds(draft) {
    for (const [feed, bookmark] of Object.entries(draft.state.bookmarks)) {
      const source = this.sources.find((source) => source.feed === feed);
      if (source) setBookmark(draft, feed, { ...bookmark, isShared: source.isShared });
      else if (this.copy.isInMemory || feed === ONLY) {
        // In a file, a feed that is left out costs no memory, and may be another program's.
        emptyFeed(draft, feed);
        setBookmark(draft, feed, null);
      }
    }
  }

  /**
   * @template T
   * @param {(outbox: Outbox, draft: Draft) => T} edit
   */
  async #switching(edit) {
    const outlook = () => JSON.stringify([this.user, this.isLoaded, this.#isLeaving]);
    const before = outlook();
    try {
      const result = await this.change(edit);
      this.isLoaded = true;
      return result;
    } finally {
      if (outlook() !== before) this.#tell(new Map());
    }
  }

  /** @param {Touched} touched */
  #tell(touched) {
    for (const watcher of this.#watchers) watcher(touched);
  }

  /**
   * Writes are queued in the order of their calls, however long each has to wait for the credential.
   *
   * @template T
   * @param {Identity | Promise<Identity>} asked
   * @param {(identity: Identity) => T | Promise<T>} work
   */
  #inOrder(asked, work) {
    if (asked instanceof Promise) this.#answersAtOnce = false;
    const result = Promise.all([asked, this.#last]).then(([identity]) => work(identity));
    this.#last = Promise.allSettled([this.#last, result]).then(() => {});
    return result;
  }
}
