// What the browser keeps for this origin. Where it refuses to, the console works until a reload.

type Setting = "token" | "theme";

export function remembered(name: Setting): string | null {
  try {
    return localStorage.getItem(`perdure.${name}`);
  } catch {
    return null;
  }
}

export function remember(name: Setting, value: string | null) {
  try {
    if (value === null) localStorage.removeItem(`perdure.${name}`);
    else localStorage.setItem(`perdure.${name}`, value);
  } catch {
    // Storage is off or full.
  }
}

/** Calls `listener` when another tab has forgotten the token. */
export function onSignOutElsewhere(listener: () => void) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key === "perdure.token" && newValue === null) listener();
  });
}

export const themes = ["system", "light", "dark"] as const;
export type Theme = (typeof themes)[number];

export const chosenTheme = () => themes.find((each) => each === remembered("theme")) ?? "system";

export function applyTheme(theme: Theme = chosenTheme()) {
  document.documentElement.dataset.theme = theme;
}
