from floorcast.protos._decision cimport BidderDecision, Decision
from floorcast.protos._request cimport FloorsRequest


cdef bytes write_response(
    FloorsRequest request, const Decision* decisions, const BidderDecision* bidders, tuple arm_names, bytes ending
)
