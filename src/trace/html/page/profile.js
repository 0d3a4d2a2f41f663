// The functions, their colours, and which of them are singled out: what the three views share.

/** @typedef {{name: string, module: number, calls: number, total: number, self: number, isTimed: boolean}} Fn */

const MODULE_HUES = [62, 262, 145, 325, 195, 100, 10, 295];
const DARK = matchMedia("(prefers-color-scheme: dark)");
const UNLISTED = "(a function that is not listed)";

class Profile {
	/** @param {PageData} data */
	constructor(data) {
		this.modules = data.modules;
		/** @type {Fn[]} */
		this.functions = data.functions.map(([name, module, calls, total, self, isTimed]) => (
			{ name: name || "(unnamed)", module, calls, total, self, isTimed: isTimed === 1 }));
		this.time = data.tree.time;
		/**
		 * What the search box matches, or null if it is empty.
		 * @type {Set<Fn> | null}
		 */
		this.found = null;
		/**
		 * Outranks the search in the charts.
		 * @type {Fn | null}
		 */
		this.picked = null;
		/** @type {(() => void)[]} */
		this.listeners = [];
		/** @type {Map<Fn, string>} */
		this.colours = new Map();
		DARK.addEventListener("change", () => this.colours.clear());
	}

	/**
	 * Throws SyntaxError for a bad /regex/.
	 * @param {string} query
	 */
	search(query) {
		const regex = /^\/(.+)\/$/s.exec(query);
		const pattern = new RegExp(regex ? regex[1] : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), regex ? "" : "i");
		this.found = query ? new Set(this.functions.filter((fn) => pattern.test(fn.name))) : null;
		this.pick(null);
	}

	/**
	 * Picking the same again undoes it.
	 * @param {Fn | null} fn
	 */
	pick(fn) {
		this.picked = fn === this.picked ? null : fn;
		this.tellListeners();
	}

	tellListeners() {
		for (const listener of this.listeners)
			listener();
	}

	/** @param {Fn | undefined} fn */
	isDimmed(fn) {
		return this.picked ? fn !== this.picked : this.found !== null && !(fn && this.found.has(fn));
	}

	/** @param {number} module @param {number} shade from -1 to 1 */
	moduleColour(module, shade = 0) {
		const hue = MODULE_HUES[module % MODULE_HUES.length] + 20 * shade;
		return String(DARK.matches ? d3.hcl(hue, 44, 44 + 3 * shade) : d3.hcl(hue, 36, 79 + 4 * shade));
	}

	/**
	 * The module's, shaded by the name so that neighbours differ.
	 * @param {Fn} fn
	 */
	colour(fn) {
		let colour = this.colours.get(fn);
		if (!colour) {
			let hash = 0;
			for (let i = 0; i < fn.name.length; i++)
				hash = Math.imul(hash ^ fn.name.charCodeAt(i), 0x9e3779b1);
			colour = this.moduleColour(fn.module, hash / 2 ** 31);
			this.colours.set(fn, colour);
		}
		return colour;
	}
}
