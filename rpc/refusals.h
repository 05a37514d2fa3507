// The messages with which a worker refuses a client. gRPC has one code for most of these, so
// profctl tells them apart by their text, which must not change.

#ifndef PROFCTL_RPC_REFUSALS_H_
#define PROFCTL_RPC_REFUSALS_H_

namespace profctl::rpc {

inline constexpr char kTokenRefusal[] =
    "this worker requires a token: send the metadata `authorization: Bearer TOKEN`";
inline constexpr char kOtherUserRefusal[] =
    "this worker has no token, so it admits only its own user and root";
inline constexpr char kUnknownUserRefusal[] =
    "this worker has no token, and its kernel cannot say which user is calling";
inline constexpr char kPlainTextRefusal[] = "this worker requires TLS";
inline constexpr char kNoCertificateRefusal[] = "this worker requires a client certificate";
inline constexpr char kCertificateDatesRefusal[] =
    "by this worker's clock, the client certificate has expired or is not yet valid";
inline constexpr char kUntrustedCertificateRefusal[] =
    "the client certificate is not one that this worker's CA has issued for clients";

// Begins the text of a GOAWAY frame, and is followed by the limit's name.
inline constexpr char kLimitRefusal[] = "past this worker's limit of ";

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_REFUSALS_H_
