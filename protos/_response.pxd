from floorcast.protos._request cimport FloorsRequest
from floorcast.protos._decision cimport Decision


cdef bytes write_response(FloorsRequest request, const Decision* decisions, tuple arm_names, bytes ending)
