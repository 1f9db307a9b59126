// The records of the admin API, as in lib/perdure/admin/detail/api.hpp and what that includes.
export type * from "./types/actions";
export type * from "./types/actors";
export type * from "./types/common";
export type * from "./types/overview";
export type * from "./types/work";
