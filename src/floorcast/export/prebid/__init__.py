"""Floors files for Prebid.js and Prebid Server. Start at run.py.

A *rule* gives a floor to one value, or to any (`*`), of each of a few *fields*.
A *lookup* is one set of values by which Prebid looks a floor up. It is *real* if it comes from a
row of the log, and otherwise a *stand-in* for traffic that a guardrail or a current rule names.
A *cell* is all the lookups that have the same values, which no rule can tell apart.
A *group* is one table of rules. Prebid draws one group for each auction.
"""
